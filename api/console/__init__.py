"""The operator console. It only presents: every figure and change goes through an operation of the API."""
