"""What changes in a run when people must not be told apart. `mibes/privacy` has the mathematics."""
