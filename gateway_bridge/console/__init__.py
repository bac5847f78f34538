"""The ward console: a web app for the nurses' station and for phones, served by the bridge."""
