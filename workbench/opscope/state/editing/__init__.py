"""What the canvas can do to a net. Every change goes through the net's public methods, so its journal replays."""
