"""Train APPLI: ``python experiments/train_appli.py [CONFIG] [options of apple train]``.

CONFIG is ``appli`` unless the first argument names another.
"""

from apple.cli import train_script

if __name__ == "__main__":
    train_script("appli")
