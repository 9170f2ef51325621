"""What a workbench shows until it has a model."""
