"""DICOM. Messages here never quote a header's text or a file's name, which may name the patient."""
