/* The daemon knows a tenant by the process that connected. For each byte on its standard input, which is a
   socket, this process connects to the path that it was given and hands the connection back. */
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int count, char **arguments) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char byte;
    if (count != 2) return 2;
    strncpy(address.sun_path, arguments[1], sizeof address.sun_path - 1);
    while (read(0, &byte, 1) == 1) {
        int connection = socket(AF_UNIX, SOCK_STREAM, 0);
        if (connect(connection, (struct sockaddr *)&address, sizeof address)) return 1;
        union {
            char bytes[CMSG_SPACE(sizeof connection)];
            struct cmsghdr header;
        } control = {.header = {CMSG_LEN(sizeof connection), SOL_SOCKET, SCM_RIGHTS}};
        struct iovec data = {&byte, 1};
        struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
        memcpy(CMSG_DATA(&control.header), &connection, sizeof connection);
        if (sendmsg(0, &message, 0) != 1) return 1;
        close(connection);
    }
    return 0;
}
