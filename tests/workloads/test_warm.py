from pathlib import Path

import pytest
from support import mpi_python


@pytest.mark.parametrize("workload", ["poisson", "cosmoflow"])
def test_timed_work_imports_and_compiles_nothing(workload, tmp_path):
    program = Path(__file__).with_name("warm.py")
    mpi_python(2, program, workload, env={"XDG_CACHE_HOME": str(tmp_path)})
