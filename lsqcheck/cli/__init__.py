"""The command line. Commands import the numerical code lazily, so that --help is fast."""

import os
import signal
import sys
from typing import Any

import click

from lsqcheck.cli.file_commands import judge_answer, solve_file
from lsqcheck.cli.infer_command import infer_solver_contract
from lsqcheck.cli.info_commands import check_theorem, list_registries
from lsqcheck.cli.solver_commands import compare_solvers, replay_cases, run_solver
from lsqcheck.cli.streams import get_output_error, print_error, protect_streams
from lsqcheck.errors import UsageError
from lsqcheck.process import get_worker_variables, raise_gc_threshold


class _CommandGroup(click.Group):
    """Lists the commands in their given order, and maps exceptions to exit statuses."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the command names in registration order, not sorted."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the subcommand. Print any error and exit with status 2, or with 130 on Ctrl-C."""
        try:
            super().invoke(ctx)
            # A command with a verdict has exited with it. For the others, the output is the result.
            ctx.exit(2 if get_output_error() else 0)
        except (UsageError, OSError) as error:
            print_error(error)
            ctx.exit(2)
        except KeyboardInterrupt:
            ctx.exit(130)
        except click.ClickException, click.exceptions.Exit:
            raise
        except Exception:
            sys.excepthook(*sys.exc_info())
            ctx.exit(2)  # Python's own status, 1, would mean "findings".
        finally:
            if output_error := get_output_error():
                print_error(f"cannot write the output: {output_error.strerror}")


@click.group(
    cls=_CommandGroup,
    commands=[
        run_solver,
        infer_solver_contract,
        replay_cases,
        compare_solvers,
        solve_file,
        judge_answer,
        check_theorem,
        list_registries,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="lsqcheck")
def main() -> None:
    """Check any linear least-squares solver against an exact oracle.

    Exit status: 0 no new finding; 1 findings; 2 could not run, or nothing was decided;
    130 interrupted.

    \b
    Examples:
      lsqcheck run numpy
      lsqcheck run my_package.linalg:solve --full-rank --tall
    """


def entry() -> None:
    """Apply the settings that belong to a whole process, and run `main`."""
    os.environ.update(get_worker_variables())
    raise_gc_threshold()
    # A cancelled CI job writes its report so far, as Ctrl-C does. SIGBREAK is Windows' Ctrl-Break.
    for signal_number in (signal.SIGTERM, getattr(signal, "SIGBREAK", signal.SIGTERM)):
        signal.signal(signal_number, signal.default_int_handler)
    protect_streams()
    # Under Windows, click would expand wildcards and %VARIABLES% even in quoted arguments.
    main(windows_expand_args=False)
