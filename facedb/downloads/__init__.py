"""Files as HTTP responses, for pages and API alike. Each download is audited."""
