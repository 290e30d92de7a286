"""Infrastructure shared by all apps: errors, API conventions, background jobs and the request handler."""
