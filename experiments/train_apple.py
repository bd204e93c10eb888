"""Train APPLE: ``python experiments/train_apple.py [CONFIG] [options of apple train]``.

CONFIG is ``paper_continuous`` unless the first argument names another.
"""

from apple.cli import train_script

if __name__ == "__main__":
    train_script("paper_continuous")
