"""From results to what people read: `results.json`, the HTML page and the Markdown summary."""
