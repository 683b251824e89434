#include <stdio.h>
#include <tidepool/tidepool.h>

int main(void)
{
    printf("tidepool %s\n", tide_version());
    return 0;
}
