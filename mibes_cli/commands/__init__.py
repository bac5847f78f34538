"""The commands' arguments and help. Each imports its work when it runs, so that `mibes` starts quickly."""
