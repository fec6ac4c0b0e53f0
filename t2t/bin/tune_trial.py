"""t2t-trainer as t2t-tune starts it: it ends when the search does, even if that is killed."""

import os
import sys
import threading

from t2t.bin import trainer


def _end_with_the_search() -> None:
    os.read(0, 1)  # Nothing is ever sent. It returns when the pipe closes.
    os._exit(1)  # Without saving: the search may be back at once, and need the folder.


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_search, daemon=True).start()
    sys.exit(trainer.COMMAND.main())
