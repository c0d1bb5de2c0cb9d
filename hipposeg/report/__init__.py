"""Everything that a person looks at: overlays, figures and pages."""
