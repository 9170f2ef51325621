"""Boxes that a detector or an annotator has saved: CSV, COCO JSON and YOLO text."""
