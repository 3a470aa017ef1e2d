/* A library that the server opens when it is told to. */
int visits;

int visit(int room);

int visit(int room)
{
    return visits += room;
}
