"""What the sandbox raises."""


class SandboxError(Exception):
    """The sandbox could not do what was asked; the message says why."""


class NamespacesForbidden(SandboxError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The sandbox needs user namespaces, and this machine forbids them ({cause}). To allow them:\n"
            "  Ubuntu 24.04 and later:  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0\n"
            "  other distributions:     sudo sysctl user.max_user_namespaces=15000\n"
            "  in a container:          start it with --privileged"
        )


class ApiError(SandboxError):
    def __init__(self, request: str, status: int, body: str) -> None:
        super().__init__(f"{request}: {status} {body}")
        self.status = status
