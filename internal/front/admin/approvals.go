package admin

import (
	"cmp"
	"strconv"

	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/service"
)

func readApprovalQuery(x *rest.Exchange, q *service.ApprovalQuery) error {
	query, err := x.OnlyParameters("brief")
	if err != nil {
		return err
	}
	if q.Brief, err = strconv.ParseBool(cmp.Or(query.Get("brief"), "false")); err != nil {
		return rest.Invalid("brief: write true or false")
	}
	return nil
}
