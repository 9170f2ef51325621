"""What a model with state is fed, run after run: the frames of a sound, or a prompt and the tokens that follow."""
