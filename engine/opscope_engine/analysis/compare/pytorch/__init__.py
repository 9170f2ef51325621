"""A `torch.nn.Module` as the other side. Only `recording` imports PyTorch, and only once there is a module."""
