"""What the NMS lab shows: the case, its picture, and where its boxes come from."""
