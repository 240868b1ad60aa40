# Starts a rank's supervisor from a copy of Python on the node, which the first rank there unpacks.
# Arguments: the archive, Python's path in it, the run's token and its raw folder; and then the
# command to fall back on. sweep/launch/supervisor.py makes the archive, and local_copy.py removes it.

# A rank claims the copy with a file of its environment, which a shell does not pass on unchanged.
claim() { cat "/proc/$$/environ" > "$copy/ranks/$$"; }

find_copy() {
    PATH=/usr/bin:/bin
    unset LD_PRELOAD LD_LIBRARY_PATH
    for place in /dev/shm /tmp; do
        copy=$place/perfkit-$3-$(uname -n)-python
        if mkdir -m 700 "$copy"; then
            if tar -xf "$1" -C "$copy" && cp "$4/launch" "$copy" &&
                LD_LIBRARY_PATH=$copy/lib "$copy/$2" -I -S -c 'import ctypes, fcntl, zlib'; then
                mkdir "$copy/ranks" && claim
                : > "$copy/unpacked"
            else # there is no room, or nothing may be run from there
                rm -rf "$copy"
            fi
        fi
        while [ -O "$copy" ] && [ ! -e "$copy/unpacked" ]; do sleep 0.05; done
        [ -O "$copy" ] && claim && echo "$copy" && return
    done
}

if copy=$(find_copy "$@" 2> /dev/null < /dev/null); then
    unset LD_PRELOAD
    LD_LIBRARY_PATH=$copy/lib exec "$copy/$2" -I -S -Wignore "$copy/perfkit/record/rank.py" "$4" "$copy"
fi
shift 4
exec "$@"
