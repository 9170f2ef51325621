"""A user's own pictures, sounds, tensors and text, as the arrays that a net's inputs take."""
