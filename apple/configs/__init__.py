"""gin presets, and the loader that turns a config into objects."""

lazy from apple.configs.expansion import presets
lazy from apple.configs.loader import Config, load_config

__all__ = ["Config", "load_config", "presets"]
