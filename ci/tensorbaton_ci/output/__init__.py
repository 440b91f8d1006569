"""Results as people and other programs read them: terminal, Markdown, JUnit XML and trackers' formats."""
