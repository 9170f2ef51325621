"""What views share: the document, the debugger and jobs."""
