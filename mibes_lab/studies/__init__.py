"""`mibes study`: cross-validated comparisons on the real strategies and ClientApp."""
