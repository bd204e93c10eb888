"""The navigation stacks that run a controller: one package each."""
