// This file is the name server inside a sandbox. No query leaves the machine, so a name cannot carry data out.

package sandbox

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

// Made-up addresses come from 198.18.0.0/15, which is reserved for benchmarks.
const firstAddress, maxNames = 198<<24 | 18<<16 + 1, 1<<17 - 2

// names gives each name an address of its own, for the life of the sandbox.
type names struct {
	mu      sync.Mutex
	list    []string
	indexes map[string]uint32
}

func (n *names) addressOf(name string) (address [4]byte, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	index, known := n.indexes[name]
	if !known {
		if n.indexes == nil {
			n.indexes = map[string]uint32{}
		}
		if index = uint32(len(n.list)); index == maxNames {
			return address, false
		}
		n.list, n.indexes[name] = append(n.list, name), index
	}
	binary.BigEndian.PutUint32(address[:], firstAddress+index)
	return address, true
}

// nameOf returns the name that an address stands for, or else the address itself.
func (n *names) nameOf(address netip.Addr) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if address.Is4() {
		if index := binary.BigEndian.Uint32(address.AsSlice()) - firstAddress; index < uint32(len(n.list)) {
			return n.list[index]
		}
	}
	return address.String()
}

func (n *names) answerQueries(conn *net.UDPConn) {
	for packet := make([]byte, 1500); ; {
		size, from, err := conn.ReadFromUDPAddrPort(packet)
		if err != nil {
			continue
		}
		if answer, ok := n.answer(packet[:size]); ok {
			_, _ = conn.WriteToUDPAddrPort(answer, from) // the program asks again
		}
	}
}

// answer gives every name an IPv4 address, and no other record.
func (n *names) answer(query []byte) (_ []byte, ok bool) {
	var m dnsmessage.Message
	if m.Unpack(query) != nil || m.Response || len(m.Questions) != 1 {
		return nil, false
	}
	m.Response, m.RecursionAvailable, m.Answers, m.Authorities, m.Additionals = true, true, nil, nil, nil
	if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
		if address, ok := n.addressOf(strings.ToLower(strings.TrimSuffix(q.Name.String(), "."))); ok {
			m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: 3600}, Body: &dnsmessage.AResource{A: address}}}
		} else {
			m.RCode = dnsmessage.RCodeServerFailure
		}
	}
	answer, err := m.Pack()
	return answer, err == nil
}
