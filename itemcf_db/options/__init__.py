"""Every option, declared once. The CLI's flags, the API's keywords and the reference all come from here."""
