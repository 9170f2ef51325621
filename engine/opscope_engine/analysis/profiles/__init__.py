"""Real runtimes' profiles, mapped onto the user's net, and the tensor arena of a microcontroller."""
