from streamica.montage import positions

__all__ = ["positions"]
