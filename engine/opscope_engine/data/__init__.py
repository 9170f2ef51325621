"""Users' files that are no models: pictures, sound, tensors, tables, boxes and labels."""
