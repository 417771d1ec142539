package api

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/state"
)

// maxCredentialBytes bounds a user's name, and a salt.
const maxCredentialBytes = 1024

func (c *call) describeUserSCRAMCredentials(req *kmsg.DescribeUserSCRAMCredentialsRequest, resp *kmsg.DescribeUserSCRAMCredentialsResponse) {
	c.catchUp()
	if refusal := c.requireOnCluster(access.Describe); refusal.Err != nil {
		resp.ErrorCode, resp.ErrorMessage = refusal.Err.Code, &refusal.Reason
		return
	}
	users := c.view.State.Users()
	if len(req.Users) == 0 {
		for _, name := range slices.Sorted(maps.Keys(users)) {
			req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
		}
	}
	for user, repeated := range distinct(req.Users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name }) {
		answer := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: user.Name}
		switch {
		case repeated:
			answer.ErrorCode, answer.ErrorMessage = kerr.DuplicateResource.Code, new("the request names the user twice")
		case users[user.Name] == nil:
			answer.ErrorCode, answer.ErrorMessage = kerr.ResourceNotFound.Code, new("the user has no stored credential")
		default:
			for _, credential := range users[user.Name] {
				answer.CredentialInfos = append(answer.CredentialInfos, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{
					Mechanism: int8(credential.Hash), Iterations: credential.Iterations,
				})
			}
		}
		resp.Results = append(resp.Results, answer)
	}
}

// alterUserSCRAMCredentials makes all of a user's changes or none. Unlike
// Kafka, it takes both of a user's mechanisms in one request.
func (c *call) alterUserSCRAMCredentials(req *kmsg.AlterUserSCRAMCredentialsRequest, resp *kmsg.AlterUserSCRAMCredentialsResponse) {
	type change struct {
		state.AlterUser
		named   []access.Hash
		refusal state.Reply
	}
	denial, changes := c.requireOnCluster(access.Alter), map[string]*change{}
	begin := func(name string, h access.Hash) *change {
		ch := changes[name]
		if ch == nil {
			ch = &change{AlterUser: state.AlterUser{Name: name}, refusal: denial}
			changes[name] = ch
		}
		switch {
		case ch.refusal.Err != nil:
		case name == "" || len(name) > maxCredentialBytes:
			ch.refusal = state.Refuse(kerr.UnacceptableCredential, "a user's name takes from 1 to %d bytes", maxCredentialBytes)
		case !h.IsKnown():
			ch.refusal = state.Refuse(kerr.UnsupportedSaslMechanism, "mechanism %d is not SCRAM-SHA-256 or SCRAM-SHA-512", h)
		case slices.Contains(ch.named, h):
			ch.refusal = state.Refuse(kerr.DuplicateResource, "the request changes one credential twice")
		default:
			ch.named = append(ch.named, h)
		}
		return ch
	}
	for _, d := range req.Deletions {
		ch := begin(d.Name, access.Hash(d.Mechanism))
		ch.Remove = append(ch.Remove, access.Hash(d.Mechanism))
	}
	for _, u := range req.Upsertions {
		h := access.Hash(u.Mechanism)
		switch ch := begin(u.Name, h); {
		case ch.refusal.Err != nil:
		case u.Iterations < access.MinIterations || u.Iterations > access.MaxIterations:
			ch.refusal = state.Refuse(kerr.UnacceptableCredential, "iterations must be from %d to %d, not %d", access.MinIterations, access.MaxIterations, u.Iterations)
		case len(u.Salt) == 0 || len(u.Salt) > maxCredentialBytes || len(u.SaltedPassword) != h.Bytes():
			ch.refusal = state.Refuse(kerr.UnacceptableCredential, "a salt takes from 1 to %d bytes, and a salted password %d", maxCredentialBytes, h.Bytes())
		default:
			ch.Set = append(ch.Set, access.NewCredential(h, u.Iterations, u.Salt, u.SaltedPassword))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		reply := changes[name].refusal
		if reply.Err == nil {
			reply = c.forward(&changes[name].AlterUser)
		}
		resp.Results = append(resp.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{User: name, ErrorCode: code(reply.Err), ErrorMessage: state.Nullable(reply.Reason)})
	}
}
