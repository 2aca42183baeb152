"""One-token mutants of LAPACK's least-squares routines, each built as a small shared library.

The library holds the one routine and depends on Debian's LAPACK, whose own copy it hides.
"""

import random
import re
import subprocess
import sysconfig
from pathlib import Path
from typing import NamedTuple

DEBIAN_LAPACK_DIRECTORY = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "", "lapack")
_AUXILIARY_ROUTINES = {
    "gelsd": "lalsd lals0 lalsa",
    "gelsy": "laic1 geqp3 laqp2 laqps tzrzf latrz ormrz ormr3 larz larzb larzt",
}
# Each routine, with the driver that reaches it.
DRIVER_BY_ROUTINE = {
    f"d{name}": driver
    for driver in ("gels", "gelst", "getsls", "gelsy", "gelss", "gelsd", "gglse")
    for name in (driver, *_AUXILIARY_ROUTINES.get(driver, "").split())
}
_PAIRS = """.LT.:.GE. .GT.:.LE. .EQ.:.NE. .AND.:.OR. +:- *:/ MIN:MAX ZERO:ONE M:N I:J LDA:LDB NL:NR
    ANRM:BNRM SMLNUM:BIGNUM 'N':'T' 'L':'U'"""
_SWAPS = dict(pair.split(":")[::direction] for pair in _PAIRS.split() for direction in (1, -1))
_SIDES = {"'L'": "'R'", "'R'": "'L'"}
_TOKEN = re.compile(r"'[^']*'|\.[A-Z]+\.|(?:DO|GO TO) \d+|\*\*|\w+|[-+*/]")
# LAPACK's own XERBLA would end the process, and the stock drivers do call it.
_XERBLA = "int illegal_calls; void xerbla_(void) { illegal_calls++; }"


class Mutant(NamedTuple):
    routine: str
    line: int
    column: int
    old: str
    new: str

    @property
    def name(self):
        return f"{self.routine}:{self.line}:{self.column}"


def iter_mutants(source, routine):
    """Yield the mutants of `routine`, except in its argument checks and workspace sizes."""
    text = (source / "SRC" / f"{routine}.f").read_text()
    start = re.search(r"CALL XERBLA.*", text) or re.search("Executable Statements", text)
    first_line_number = text.count("\n", 0, start.end()) + 2
    for number, line in enumerate(text.splitlines()[first_line_number - 1 :], first_line_number):
        if line.startswith(" "):
            for token in _TOKEN.finditer(line, 6):
                if new := _mutate_token(token[0], line[: token.start()]):
                    yield Mutant(routine, number, token.start() + 1, token[0], new)


def _mutate_token(token, before):
    """Return the replacement for `token`, which follows the text `before`, or None."""
    if token.isdigit():
        return str(int(token) + 1)
    if token.startswith("'Non"):
        return "'Unit'"
    if token.startswith("'"):  # Only an option's first letter counts.
        is_side = re.search(r"CALL D(ORM|GEM[QL]|LARZ|TRSM|TRMM)\w*\( $", before)
        return (_SIDES if is_side else _SWAPS).get(token[:2].upper() + "'")
    return _SWAPS.get(token)


def list_shuffled_mutants(source, seed):
    mutants = [mutant for routine in DRIVER_BY_ROUTINE for mutant in iter_mutants(source, routine)]
    random.Random(seed).shuffle(mutants)
    return mutants


def build_library(source, mutant, directory):
    """Compile `mutant` into `directory`. Return the library's path, or None if that fails."""
    lines = (source / "SRC" / f"{mutant.routine}.f").read_text().splitlines(keepends=True)
    line, start = lines[mutant.line - 1], mutant.column - 1
    lines[mutant.line - 1] = line[:start] + mutant.new + line[start + len(mutant.old) :]
    stem = directory / mutant.name.replace(":", "-")
    stem.with_suffix(".f").write_text("".join(lines))
    (directory / "xerbla.c").write_text(_XERBLA)
    command = "gfortran -O2 -frecursive -fimplicit-none -ffixed-line-length-none -shared -fPIC"
    files = stem.with_suffix(".f"), directory / "xerbla.c", "-o", stem.with_suffix(".so")
    link_flags = (
        "-Wl,--no-as-needed",
        DEBIAN_LAPACK_DIRECTORY / "liblapack.so.3",
        f"-Wl,-rpath,{DEBIAN_LAPACK_DIRECTORY}",
    )
    process = subprocess.run([*command.split(), *files, *link_flags], capture_output=True)
    return None if process.returncode else stem.with_suffix(".so")
