"""The Chinese edition. Nothing is marked for translation: text is translated when it is shown."""
