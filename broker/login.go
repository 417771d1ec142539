package broker

import (
	"net/http"
	"slices"
	"time"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/api"
	"github.com/semel-stream/semel/internal/broker/config"
)

// needsLogin reports whether HTTP would otherwise be a way round the rules
// that clients are held to.
func needsLogin(settings *config.Broker) bool {
	return settings.Clients.Authenticates() || settings.Authorizes
}

// forSuperUsers lets through those who prove, as a client would have to, that
// they are in super.users.
func forSuperUsers(s *api.Service, next http.Handler) http.Handler {
	if !needsLogin(s.Config) {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		clients, principal := &s.Config.Clients, access.Anonymous
		certified := r.TLS != nil && len(r.TLS.VerifiedChains) > 0
		switch user, password, given := r.BasicAuth(); {
		case clients.ClientAuth == "required" && !certified:
			http.Error(w, "a client certificate is needed", http.StatusForbidden)
			return
		case clients.SASL && given && s.Users.Verify(user, password):
			principal = "User:" + user
		case clients.SASL:
			if given {
				time.Sleep(s.Config.FailedLoginDelay)
			}
			w.Header().Set("WWW-Authenticate", `Basic realm="Semel", charset="UTF-8"`)
			http.Error(w, "log in as a super user", http.StatusUnauthorized)
			return
		case certified:
			principal, _ = clients.Rules.Principal(r.TLS.PeerCertificates[0]) // with no rule for it, it is nobody
		}
		if !slices.Contains(s.Config.SuperUsers, principal) {
			http.Error(w, principal+" is not in super.users", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
