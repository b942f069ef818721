"""System-call filters, assembled here because the machine that runs them may have no libseccomp."""
