"""Compiled code on disk is never older than its source, and computes what fresh code does."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import jsdm
from jsdm.families import probit
from jsdm.numerics import jit

CALLER = """from jsdm.numerics.callee import inner
from jsdm.numerics.jit import vectorised

@vectorised
def outer():
    return inner()
"""


def test_a_change_to_a_callee_in_another_file_is_seen(tmp_path):
    folder = tmp_path / "jsdm" / "numerics"
    folder.mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    shutil.copy(Path(jsdm.__file__).parent / "numerics" / "jit.py", folder)
    (folder / "caller.py").write_text(CALLER)

    def result_and_cache_hits(value):
        callee = f"from jsdm.numerics.jit import vectorised\n@vectorised\ndef inner(): return {value}\n"
        (folder / "callee.py").write_text(callee)
        code = "from jsdm.numerics.caller import outer; print(outer(), len(outer.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, text=True).split()

    assert [result_and_cache_hits(value) for value in (1, 1, 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_a_models_code_is_keyed_on_every_file_that_it_runs():
    assert {"jsdm.numerics.simd", "jsdm.numerics.jit"} <= jit._imported("jsdm.families.probit")
    assert "jsdm.model.centring" in jit._imported("jsdm.model.field")


def test_a_caller_runs_its_own_copy_of_a_callee():
    """Another copy may round otherwise, and which one a name leads to depends on what was loaded before."""
    caller = numba.njit(lambda *given: probit.log_likelihood(*given))
    fixed, records = np.ones((1, 3), np.float32), np.ones((3, 2), np.int8)
    assert caller(fixed, np.ones((1, 3)), np.zeros((2, 2)), np.ones(2), records)[0] == pytest.approx(
        6 * np.log(0.5)
    )
    assert not re.findall(r"call [^@]*@_ZN4jsdm\w+", caller.inspect_llvm(caller.signatures[0]))
