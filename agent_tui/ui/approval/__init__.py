"""The box in which the user answers an approval, a plan or a question."""
