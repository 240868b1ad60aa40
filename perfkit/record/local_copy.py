"""The copy of Python that start.sh unpacks on a node, as a supervisor that runs from it sees it.

The rank's supervisor loads this file, so it imports nothing of perfkit.
"""

import os


class LocalCopy:
    def __init__(self, folder: str) -> None:
        self.folder, self.claim = folder, f"{folder}/ranks/{os.getpid()}"

    def restore_environment(self) -> None:
        """To what the launcher gave."""
        with open(self.claim, "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
        os.environb.clear()
        os.environb.update({name: value for name, _, value in entries if name})

    def release(self) -> None:
        """The last rank removes it. One that starts later finds no folder for its claim."""
        try:
            os.unlink(self.claim)
            os.rmdir(f"{self.folder}/ranks")
        except OSError:
            return
        os.rename(self.folder, gone := f"{self.folder}-{os.getpid()}")
        os.unlink(f"{gone}/perfkit/original")
        for folder, _, names in os.walk(gone, topdown=False):
            for name in names:
                os.unlink(f"{folder}/{name}")
            os.rmdir(folder)
