services:
  tildefit:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 125s # a request under way may run for 120 s
    ports:
      - 127.0.0.1:8000:8000
    environment:
      TILDEFIT_API_KEYS: ${TILDEFIT_API_KEYS:?set it to tenant:key}
      TILDEFIT_WORKERS:
    volumes:
      - data:/data
      - cache:/cache
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]

volumes:
  data:
  cache:
