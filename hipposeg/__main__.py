"""The start of the `hipposeg` command. From its first import on, Ctrl-C ends it quietly."""

import signal
import sys

INTERRUPTED = 130  # the exit status that a shell gives it


def main() -> None:
    interrupts = []

    def interrupt(*_: object) -> None:
        interrupts.append(True)
        sys.unraisablehook = lambda _: None  # it may fall in a finaliser, which cannot raise it
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupt)
    try:
        try:
            from hipposeg.cli.head_start import start_workers

            start_workers(sys.argv[1:])
            from hipposeg.cli import app

            app.main()
        finally:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # what is left has nothing to tidy
    except (KeyboardInterrupt, Exception):
        if not interrupts:  # a library that is stopped while it loads raises an error of its own
            raise
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    main()
