"""Train APPLR: ``python experiments/train_applr.py [CONFIG] [options of apple train]``.

CONFIG is ``applr`` unless the first argument names another.
"""

from apple.cli import train_script

if __name__ == "__main__":
    train_script("applr")
