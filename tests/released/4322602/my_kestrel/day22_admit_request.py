def admit(self) -> bool:
    """Start the first waiting request that is ready, if there is a seat and room for it."""
    if (request := self.next_to_start()) is None:
        return False
    del self.waiting[request]
    self.running.append(request)
    self.cache.claim(request)
    self.count_admission(request)
    return True


admit_request = admit
