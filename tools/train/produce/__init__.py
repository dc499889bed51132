"""The recipes for produce that is graded by hand: banana, beef and mango."""
