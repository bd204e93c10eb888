"""Everything that runs on the robot: Python 3.8, NumPy and relative imports. Exported whole."""
