"""The canvas. Every change goes through the net's public methods, so its journal replays."""
