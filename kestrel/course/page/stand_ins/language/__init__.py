"""In the browser, each module here replaces one of `course/language/`."""
