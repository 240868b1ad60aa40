"""The jobs of codes.py. Their inputs are in codes_inputs/."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    packages: str
    """On conda-forge."""
    check: str
    """A shell command that succeeds where the code is installed."""
    command: str
    timers: dict[str, str]
    """For a function's name, the pattern that finds the code's own time for it."""
    options: str = "--ranks 1,2"
    """Of `perfkit sweep`."""
    prepare: str = ":"
    """A shell command that runs once, in a copy of the inputs."""
    inputs: str = ""
    alone: str = ""
    """The command for `perf`, on one rank, if the sweep's own has placeholders."""
    remedy: str = ""
    """A shell command that changes the inputs as the verdict suggests, for a second sweep."""
    install_with: str = ""
    """Environment variables for micromamba."""


def qe_timer(name: str) -> str:
    return rf"(?m)^ +{name} +:.* (\S+)s WALL"


def cp2k_timer(name: str) -> str:
    return rf"(?m)^ {name}(?: +\S+){{4}} +(\S+)"


def gromacs_timer(name: str) -> str:
    return rf"(?m)^ {name}(?: +\d+){{3}} +(\S+)"


def fenics_timer(name: str) -> str:
    return rf"(?m)^{name}.* (\S+)$"


def water_box(gmx: str) -> str:
    return (
        f"{gmx} solvate -cs -box 3.5 -o water.gro -p water.top && "
        f"{gmx} grompp -f water.mdp -c water.gro -p water.top -o water.tpr"
    )


GROMACS_TIMERS = {
    "gmx_pme_do": gromacs_timer("PME mesh"),
    "gmx::LegacySimulator::do_md": r" Time: +\S+ +(\S+)",  # so the rest is set-up
}

JOBS = {
    "qe": Job(
        "qe",
        "command -v pw.x",
        "pw.x -in si.in",
        {name: qe_timer(name) for name in ("hinit0", "wfcinit", "electrons")},
        prepare="ld1.x < pseudopotential.in",
    ),
    "cp2k": Job(
        "cp2k=2024.2=*openmpi*",
        "command -v cp2k.psmp",
        "cp2k.psmp -i water.inp",
        {
            "xc::xc_vxc_pw_create": cp2k_timer("xc_vxc_pw_create"),
            "fft_tools::fft3d_ps": cp2k_timer("fft3d_ps"),
            "message_passing::mp_alltoall_z22v": cp2k_timer("mp_alltoall_z22v"),
        },
        prepare="data=${CP2K_DATA_DIR:-$CONDA_PREFIX/share/cp2k/data}; "
        'cp "$data/BASIS_MOLOPT" "$data/GTH_POTENTIALS" .',
    ),
    "gpaw": Job(
        "gpaw=*=*openmpi* gpaw-data",
        "command -v gpaw",
        "gpaw python si.py",
        {
            "ASECalculator.create_new_calculation": r"Init: +(\S+)",
            "DFT.iconverge": r"SCF: +(\S+) +#",
        },
    ),
    "gmx": Job(
        "gromacs=*=mpi_openmpi*",
        "command -v gmx_mpi",
        "gmx_mpi mdrun -s water.tpr -ntomp 1 -notunepme",
        GROMACS_TIMERS,
        "--ranks 1,2 --log md.log --match first",
        water_box("gmx_mpi"),
        "gromacs",
        install_with="CONDA_OVERRIDE_CUDA=12.9",  # the package asks for a driver, and runs without
    ),
    "threads": Job(
        "gromacs=*=nompi_h*",
        "command -v gmx",
        "gmx mdrun -s water.tpr -ntmpi 1 -notunepme",
        GROMACS_TIMERS,
        "--threads 1,2 --log md.log --match first",
        water_box("gmx"),
        "gromacs",
    ),
    "lammps": Job(
        "lammps=*=cpu*openmpi*",
        "command -v lmp",
        "lmp -in slab.in",
        {
            "LAMMPS_NS::PairLJCut::compute": r"Pair +\|.*?\| (\S+)",
            "LAMMPS_NS::Neighbor::build": r"Neigh +\|.*?\| (\S+)",
        },
        remedy="sed -i '/^run/i balance 1.1 shift z 10 1.05' slab.in",
    ),
    "openfoam": Job(
        "openfoam=2412",
        "command -v icoFoam",
        "icoFoam {par}",
        {"Foam::PCG::scalarSolve": r'(?s)"lduMatrix::solver.p".*?totalTime +([^;]+)'},
        "--ranks 1,2 --before 'blockMesh && decomposePar' "
        "--set \"par='-parallel' if ranks > 1 else ''\" "
        "--set \"part='processor0' if ranks > 1 else '.'\" --log {part}/0.08/uniform/profiling",
        # The package looks for its parallel library under another name than it has.
        'lib=$CONDA_PREFIX/lib; [ -e "$lib/sys-mpich" ] || [ ! -e "$lib/mpich-3.3" ] '
        '|| ln -s mpich-3.3 "$lib/sys-mpich"',
        alone="blockMesh && icoFoam",
        remedy="sed -i 's/PCG; preconditioner DIC/GAMG; smoother GaussSeidel/' system/fvSolution",
    ),
    "fenics": Job(
        "fenics-dolfinx c-compiler",
        "python -c 'import dolfinx'",
        "python cube.py",
        {
            "create_unit_cube": fenics_timer("Build BoxMesh"),
            "ParMETIS_V3_PartKway": fenics_timer("ParMETIS: call"),
        },
        prepare="python cube.py",  # which compiles the forms
    ),
    "meep": Job(
        "pymeep=*=mpi_mpich*",
        "python -c 'import meep'",
        "python guide.py",
        {
            "meep::structure::set_epsilon": r"time for set_epsilon = (\S+)",
            "meep::fields::update_dfts": r"Fourier transforming: (\S+)",
        },
    ),
    "torch": Job(
        "pytorch-cpu",
        "command -v torchrun",
        "torchrun --standalone --nproc-per-node {ranks} train.py",
        {"Tensor.backward": r"'backward': ([\d.]+)", "Adam.step": r"'optimizer': ([\d.]+)"},
        "--ranks 1,2 --launcher none",
        alone="sed -i /perfkit/d train.py && torchrun --standalone train.py",
    ),
    "hpcc": Job(
        "",
        "command -v hpcc",
        "hpcc",
        {},  # Debian strips its names
        "--ranks 1,2 --set 'P=2**floor(log2(ranks)/2)' --set Q=ranks//P",
        alone="sed -i 's/{[PQ]}/1/' hpccinf.txt && hpcc",
    ),
}
