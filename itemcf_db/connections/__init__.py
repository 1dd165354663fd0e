"""A recommender's access to its database: through a connection that locks the file, or through a snapshot."""
