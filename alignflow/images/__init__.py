"""Pictures of models of images, and of the route that one image takes."""
